"""Small services that several parts of nodegrad share. They import nothing from it."""
