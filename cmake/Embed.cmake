# Writes the text of SOURCE to OUTPUT as a C++ string literal.
file(READ ${SOURCE} text)
file(WRITE ${OUTPUT} "R\"embedded(${text})embedded\"\n")
