"""The tutorials, which `typecv lab` copies out."""
