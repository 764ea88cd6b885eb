"""A stand-in for AWS on loopback: moto, with real Lambda processes and a record of their calls."""
