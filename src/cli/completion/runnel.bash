# Completes the runnel command in bash. Commands and options are read from its --help.
_runnel() {
  local word=${COMP_WORDS[COMP_CWORD]} choices
  if [[ $word == -* ]]; then
    local subcommand=()
    ((COMP_CWORD > 1)) && subcommand=("${COMP_WORDS[1]}")
    choices=$("$1" "${subcommand[@]}" --help 2>/dev/null | sed -nE 's/^  +(-[a-z], *)?(--[a-z-]+).*/\2/p')
  elif ((COMP_CWORD == 1)); then
    choices=$("$1" --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')
  elif [[ $3 == --code ]]; then
    choices="c cc"
  elif [[ $3 == --to ]]; then
    choices="text binary"
  fi
  # With no match the shell offers files.
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _runnel runnel
