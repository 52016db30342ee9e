"""The partition runtime: runs the conversation core over Kafka. Start at `partition`."""
