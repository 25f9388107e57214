"""The standard library: functions that are written in terms of `ops`, as a kernel could write them."""
