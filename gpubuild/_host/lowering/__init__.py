"""From one overload's IR to one backend's code and its entry in the manifest."""
