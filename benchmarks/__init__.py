"""The command of every published figure. It is a package, because trackintel installs one of this name."""
