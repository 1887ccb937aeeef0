from stylekit.cli.process import start

start()
