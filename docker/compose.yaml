# The demo network: `make up` runs it and `make down` removes it. See docs/deployment.md.
name: consilium

x-party: &party
  image: consilium
  pull_policy: never
  user: ${OWNER:-1000:1000}  # of the mounted folders, whose keys only their owner can read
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
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: [TORCH_INDEX]
    command: python -m server ${ARGS:-}
    environment:
      CONSILIUM_LISTEN: 0.0.0.0:9750
    volumes:
      - ${NETWORK:-../network}/coordinator:/work/network/coordinator:ro
      - ${OUTPUTS:-../outputs}:/work/outputs
    networks: [hospital1, hospital2, hospital3, hospital4, hospital5]

  hospital1:
    <<: *hospital
    command: python -m client --site hospital1
    volumes:
      - ${NETWORK:-../network}/hospital1:/work/network/hospital1
      - ${NETWORK:-../network}/hospital1/data:/work/network/hospital1/data:ro
    networks: [hospital1]

  hospital2:
    <<: *hospital
    command: python -m client --site hospital2
    volumes:
      - ${NETWORK:-../network}/hospital2:/work/network/hospital2
      - ${NETWORK:-../network}/hospital2/data:/work/network/hospital2/data:ro
    networks: [hospital2]

  hospital3:
    <<: *hospital
    command: python -m client --site hospital3
    volumes:
      - ${NETWORK:-../network}/hospital3:/work/network/hospital3
      - ${NETWORK:-../network}/hospital3/data:/work/network/hospital3/data:ro
    networks: [hospital3]

  hospital4:
    <<: *hospital
    command: python -m client --site hospital4
    volumes:
      - ${NETWORK:-../network}/hospital4:/work/network/hospital4
      - ${NETWORK:-../network}/hospital4/data:/work/network/hospital4/data:ro
    networks: [hospital4]

  hospital5:
    <<: *hospital
    command: python -m client --site hospital5
    volumes:
      - ${NETWORK:-../network}/hospital5:/work/network/hospital5
      - ${NETWORK:-../network}/hospital5/data:/work/network/hospital5/data:ro
    networks: [hospital5]

# Each hospital reaches the coordinator, and neither another hospital nor the internet.
networks:
  hospital1: {internal: true}
  hospital2: {internal: true}
  hospital3: {internal: true}
  hospital4: {internal: true}
  hospital5: {internal: true}
