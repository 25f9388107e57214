"""The passes that only NVIDIA has. `pipeline` orders them among the shared ones."""
