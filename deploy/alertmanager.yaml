# Merge this into Alertmanager's configuration. The token comes from:
#
#   rootcall token create alertmanager --role operator > /etc/alertmanager/rootcall-token
route:
  receiver: default
  routes:
    # First, and with `continue`, so that the routes after it still get every alert.
    - receiver: rootcall
      matchers: ['severity =~ "critical|page|warning"']
      continue: true
    # An alert that matched the route above does not fall back to the default receiver, so this last one sends it there.
    - receiver: default

receivers:
  - name: default # yours
  - name: rootcall
    webhook_configs:
      - url: http://rootcall:8080/api/v1/webhooks/alertmanager
        send_resolved: true
        http_config:
          authorization:
            credentials_file: /etc/alertmanager/rootcall-token
