"""Recording a run of the user's code, and knowing for how long that recording holds."""
