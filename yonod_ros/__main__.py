import sys

from yonod_ros.cli.main import main

sys.exit(main())
