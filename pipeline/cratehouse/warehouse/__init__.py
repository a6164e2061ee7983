"""The data folder: its layout, schema, manifest, locks, snapshots and catalog."""
