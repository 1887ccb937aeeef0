from stylekit.cli import main

main(prog_name="stylekit")
