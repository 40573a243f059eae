"""``python -m vpuemu``"""

from vpuemu.cli.main import main

if __name__ == "__main__":
    main()
