"""The commands as typed functions. Import them from `incseg`, which loads each only when it is used."""
