from typecv_tk.cli import main

raise SystemExit(main())
