"""The ``vpu_board`` fixture."""
