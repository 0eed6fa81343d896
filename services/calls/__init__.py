"""The one path of every model call: hold, call, record, charge. And what mends it."""
