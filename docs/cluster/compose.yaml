# Three nodes on one machine. From this folder:
#
#   printf 'CLUSTER_SECRET=%s\nADMIN_PASSWORD=%s\n' "$(openssl rand -hex 24)" "$(openssl rand -hex 12)" > .env
#   docker compose up --build
#
# Log in as admin. AMQP is on 5672 to 5674, and the consoles on 15672 to 15674.
name: sluice

x-node: &node
  build:
    context: ../..
    dockerfile: docs/Dockerfile
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    SLUICE_CONFIG: /etc/sluice/sluice.toml
    CLUSTER_SECRET: ${CLUSTER_SECRET:?set it in .env}
    ADMIN_PASSWORD: ${ADMIN_PASSWORD:?set it in .env}
  configs:
    - source: sluice
      target: /etc/sluice/sluice.toml

services:
  mq1:
    <<: *node
    hostname: mq1
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["mq1:/var/lib/sluice"]
  mq2:
    <<: *node
    hostname: mq2
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["mq2:/var/lib/sluice"]
  mq3:
    <<: *node
    hostname: mq3
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["mq3:/var/lib/sluice"]

volumes:
  mq1:
  mq2:
  mq3:

configs:
  sluice:
    # Compose makes one dollar sign of two, and Sluice then reads the variable.
    content: |
      [cluster]
      peers = ["mq1:25672", "mq2:25672", "mq3:25672"]
      secret = "$${CLUSTER_SECRET}"

      [[user]]
      name = "admin"
      password = "$${ADMIN_PASSWORD}"
      tags = ["administrator"]

      [[permission]]
      user = "admin"
      configure = ".*"
      write = ".*"
      read = ".*"
