"""Makes a finished map dense: depth maps, one cloud, and a mesh."""
