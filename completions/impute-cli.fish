# fish completion for impute-cli: put this file in ~/.config/fish/completions.
function __impute_cli_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct | string unescape)
    impute-cli __complete -- $words[2..] "$word" 2>/dev/null
    or __fish_complete_path "$word"
end
complete --command impute-cli --no-files --arguments '(__impute_cli_complete)'
