apiVersion: 1
providers:
  - name: turnwire
    type: file
    options: {path: /etc/turnwire/dashboards}
