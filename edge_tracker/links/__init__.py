"""MAVLink interfaces to ground stations and gimbals."""
