"""Videos and photos in, sparse maps out. `stages` lists the steps in order."""
