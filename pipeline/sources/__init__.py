"""Where pages come from: files, archives, web sites, git history and GitHub's artifacts."""
