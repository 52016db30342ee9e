"""JSON Schema checking that counts its work, and stops when it has done too much.

jsonschema_rs cannot be interrupted, and some schemas and values keep it busy for minutes. So it is
only given work whose cost is known beforehand: a whole check if the schema is plain, and otherwise
single keywords, with `check.py` walking from one to the next.
"""
