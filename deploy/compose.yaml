# Needs the folder private/ beside this file: see docs/guide/operations.md. There is no default password.
name: crankwatch

x-crankwatch: &crankwatch
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  env_file: [{ path: private/environment, required: false }] # the archive's keys

services:
  broker:
    image: eclipse-mosquitto:2.0
    command: sh -c "chown mosquitto /var/lib/mosquitto && exec mosquitto -c /mosquitto/config/mosquitto.conf"
    restart: unless-stopped
    stop_grace_period: 2m # to save its queue
    ports: ["${BROKER_ADDRESS:-127.0.0.1}:8883:8883"]
    volumes:
      - ./mosquitto/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./mosquitto/acl:/etc/mosquitto/acl:ro
      - ./private/passwords:/etc/mosquitto/passwords:ro
      - ./private/broker.pem:/etc/mosquitto/certs/broker.pem:ro
      - ./private/broker.key:/etc/mosquitto/certs/broker.key:ro
      - queue:/var/lib/mosquitto

  worker:
    <<: *crankwatch
    command: run --config /etc/crankwatch/fleet.toml --out /results --metrics 0.0.0.0:9464
    depends_on: [broker]
    stop_grace_period: 30s
    environment:
      CRANKWATCH_MQTT_PASSWORD: ${CRANKWATCH_MQTT_PASSWORD:?set the password of the broker user crankwatch}
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./private/worker:/etc/crankwatch:ro
      - results:/results
      - compiled:/home/crankwatch/.cache

  dashboard:
    <<: *crankwatch
    command: serve /results --host 0.0.0.0
    environment:
      CRANKWATCH_TOKEN: ${CRANKWATCH_TOKEN:?set a token of at least 16 characters}
    ports: ["127.0.0.1:8050:8050"]
    volumes:
      - results:/results

volumes:
  queue:
  results:
  compiled:
