"""Runs exported turns again, with the pure core and real models. No tool runs, and no Kafka."""
