# The demo network: `make up` runs it and `make down` removes it. See docs/installing.md.
# Z gives a mount its container's own SELinux label, and does nothing where there is no SELinux.
name: consilium

x-podman:
  in_pod: false  # A pod's containers cannot choose their user mapping.

x-party: &party
  image: consilium
  pull_policy: never
  user: ${OWNER:-1000:1000}  # of the mounted folders, whose keys only their owner can read
  userns_mode: ${PODMAN_USERNS:-}
  working_dir: /work
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hospital: &hospital
  <<: *party
  environment:
    CONSILIUM_COORDINATOR: coordinator:9750
    OMP_NUM_THREADS: "1"  # Five hospitals share one machine.
  depends_on: [coordinator]

services:
  coordinator:
    <<: *party
    # A shell splits the arguments, which podman-compose would pass as one.
    command: [sh, -fc, "exec python -m server ${ARGS}"]
    environment:
      CONSILIUM_LISTEN: 0.0.0.0:9750
    volumes:
      - ${NETWORK:-../network}/coordinator:/work/network/coordinator:ro,Z
      - ${OUTPUTS:-../outputs}:/work/outputs:Z
    networks: [hospital1, hospital2, hospital3, hospital4, hospital5]

  hospital1:
    <<: *hospital
    command: python -m client --site hospital1
    volumes:
      - ${NETWORK:-../network}/hospital1:/work/network/hospital1:Z
      - ${NETWORK:-../network}/hospital1/data:/work/network/hospital1/data:ro,Z
    networks: [hospital1]

  hospital2:
    <<: *hospital
    command: python -m client --site hospital2
    volumes:
      - ${NETWORK:-../network}/hospital2:/work/network/hospital2:Z
      - ${NETWORK:-../network}/hospital2/data:/work/network/hospital2/data:ro,Z
    networks: [hospital2]

  hospital3:
    <<: *hospital
    command: python -m client --site hospital3
    volumes:
      - ${NETWORK:-../network}/hospital3:/work/network/hospital3:Z
      - ${NETWORK:-../network}/hospital3/data:/work/network/hospital3/data:ro,Z
    networks: [hospital3]

  hospital4:
    <<: *hospital
    command: python -m client --site hospital4
    volumes:
      - ${NETWORK:-../network}/hospital4:/work/network/hospital4:Z
      - ${NETWORK:-../network}/hospital4/data:/work/network/hospital4/data:ro,Z
    networks: [hospital4]

  hospital5:
    <<: *hospital
    command: python -m client --site hospital5
    volumes:
      - ${NETWORK:-../network}/hospital5:/work/network/hospital5:Z
      - ${NETWORK:-../network}/hospital5/data:/work/network/hospital5/data:ro,Z
    networks: [hospital5]

# Each hospital reaches the coordinator, and neither another hospital nor the internet.
networks:
  hospital1: {internal: true}
  hospital2: {internal: true}
  hospital3: {internal: true}
  hospital4: {internal: true}
  hospital5: {internal: true}
