#compdef impute-cli
# zsh completion for impute-cli: put this file on fpath as _impute-cli, or source it.
_impute-cli() {
    local answer
    if answer=$(impute-cli __complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null); then
        [[ -n $answer ]] && compadd -- "${(@f)answer}"
    else
        _files
    fi
}
if [[ $funcstack[1] == _impute-cli ]]; then
    _impute-cli "$@"
else
    compdef _impute-cli impute-cli
fi
