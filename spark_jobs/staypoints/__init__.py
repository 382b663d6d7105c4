"""From positions without venue ids to check-ins: stay detection, clustering and POI matching. See docs/gps.md."""
