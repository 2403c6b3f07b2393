#compdef runnel
# Completes the runnel command in zsh. Commands and options are read from its --help.
if ((CURRENT == 2)); then
  compadd -- $("$words[1]" --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')
elif [[ $PREFIX == -* ]]; then
  compadd -- $("$words[1]" "$words[2]" --help 2>/dev/null | sed -nE 's/^  +(-[a-z], *)?(--[a-z-]+).*/\2/p')
else
  _files
fi
