"""What a released build stored, sent and compiled, used by the present one."""
