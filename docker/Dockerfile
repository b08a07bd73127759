# One image for the coordinator and the hospitals. Build it from the project's root: `make up` does.

# Any image with glibc whose python3 is 3.14 and can make a venv.
ARG BASE=python:3.14-slim

FROM $BASE AS build

# PyPI's torch brings several GB of CUDA. Empty uses pip's own settings, for a mirror that has the CPU build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/consilium/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
RUN python3 -m venv /opt/consilium
COPY constraints.txt ./
RUN pip install --no-deps -c constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch
# The dependencies come first, so that a change to the source does not fetch them again.
COPY pyproject.toml ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    >dependencies.txt && pip install -c constraints.txt -r dependencies.txt
COPY README.md LICENSE ./
COPY consilium consilium
COPY common common
COPY client client
COPY server server
COPY simulation simulation
COPY conf conf
RUN pip install -c constraints.txt .

FROM $BASE
COPY --from=build /opt/consilium /opt/consilium
# Compose runs it as the owner of the mounted folders, who has no entry in /etc/passwd and so no name or home.
ENV PATH=/opt/consilium/bin:$PATH USER=consilium HOME=/tmp PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/var/cache/consilium/numba MPLCONFIGDIR=/var/cache/consilium/matplotlib
WORKDIR /work
RUN python -c "import client.answers.boosting.histograms, common.analysis.boosting.splits, common.study.outcome_kernels, matplotlib.font_manager" \
    && chmod -R a+rwX /var/cache/consilium
USER 1000:1000
CMD ["python", "-m", "client", "--help"]
