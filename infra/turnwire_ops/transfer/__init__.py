"""Export, import and erasure of many conversations, in flat memory."""
