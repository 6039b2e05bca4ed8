"""Other people's trainers: OpenRLHF, verl and anything that speaks HTTP."""
