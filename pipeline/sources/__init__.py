"""Where pages come from: files, archives, web sites and git history."""
