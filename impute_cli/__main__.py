import gc


def main() -> None:
    gc.set_threshold(
        200_000
    )  # imports make many objects and no garbage; collecting costs a tenth of a short run
    from impute_cli.cli.main import run

    run()


if __name__ == "__main__":
    main()
