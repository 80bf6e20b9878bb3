import gc


def main() -> None:
    # Imports make many objects and no garbage; collecting costs a tenth of a short run.
    gc.set_threshold(200_000)
    from impute_cli.cli.streams import secure_standard_streams

    secure_standard_streams()
    from impute_cli.cli.main import run

    run()


if __name__ == "__main__":
    main()
