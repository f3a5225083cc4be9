"""The functions that `rocnb` exports, which join recording, formats and analysis to `Profile`."""
