# A server, workers and PostgreSQL. Secrets go in .env beside this file; see docs/deploying.md.
#
#   docker compose up --build --detach --scale worker=2
name: rootcall

x-rootcall: &rootcall
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp, "/var/lib/rootcall:uid=10001,gid=10001,mode=0700"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  extra_hosts: ["host.docker.internal:host-gateway"]
  volumes: ["./rootcall.yaml:/etc/rootcall/rootcall.yaml:ro"]
  env_file: [{path: .env, required: false}]
  environment:
    ROOTCALL_CONFIG: /etc/rootcall/rootcall.yaml
    ROOTCALL_TOKEN: ${ROOTCALL_TOKEN:?put ROOTCALL_TOKEN in .env}
    ROOTCALL_DATABASE_URL: postgresql://rootcall:${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}@postgres/rootcall
  depends_on:
    postgres: {condition: service_healthy}

services:
  server:
    <<: *rootcall
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *rootcall
    command: [worker, --port, "8080"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rootcall
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the image first runs a server that listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rootcall]
      interval: 2s
      retries: 30

volumes:
  postgres:
