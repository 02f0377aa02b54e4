# The configuration that compose.yaml mounts. Name your own systems here; docs/configuration.md says how.
server:
  url: http://localhost:8080

# packs:
#   prometheus:
#     url: http://host.docker.internal:9090
# model: anthropic:claude-sonnet-5-5
