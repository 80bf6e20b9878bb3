# bash completion for impute-cli: source this file.
_impute_cli() {
    local answer candidate word
    local -a words=()
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        word=${word//\\/}
        word=${word#[\"\']}
        words+=("${word%[\"\']}")
    done
    COMPREPLY=()
    if ! answer=$(impute-cli __complete -- "${words[@]}" 2>/dev/null); then
        compopt -o default 2>/dev/null
        return 0
    fi
    while IFS= read -r candidate; do
        [[ -n $candidate ]] || continue
        printf -v candidate %q "$candidate"
        COMPREPLY+=("${candidate//\\,/,}")
    done <<<"$answer"
    return 0
}
complete -F _impute_cli impute-cli
