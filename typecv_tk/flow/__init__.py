"""Lucas–Kanade in every form: corners, tracking, dense flow and alignment."""
