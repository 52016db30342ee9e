"""Derives topics, users and ACLs from a configuration, and makes a cluster match them.

`layout`, `inherited`, `plan`, `credentials` and `export` work offline, on a base install. `admin`,
`policy` and `reconcile` talk to Kafka, and need the `admin` extra.
"""
