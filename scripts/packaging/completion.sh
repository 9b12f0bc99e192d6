# shellcheck shell=bash
# Completes ferry's command line from its own help, so the two always agree.

_ferry_commands() {
  "$1" help | sed -nE 's/^  ([a-z]+)  .*/\1/p'
}

# _ferry_offer CHOICES WORD: the lines of CHOICES that start with the word.
_ferry_offer() {
  local choice
  while IFS= read -r choice; do
    if [[ $choice && $choice == "$2"* ]]; then COMPREPLY+=("$choice"); fi
  done <<<"$1"
}

# _ferry_value FERRY HELP FLAG WORD: fails if the flag takes no value.
_ferry_value() {
  local home
  case $(sed -nE "s/^  $3 ([A-Z]+).*/\1/p" <<<"$2") in
    "") return 1 ;;
    NAME)
      _ferry_offer "$(sed -nE "/^  $3 /{n; s/^ *\((.*); default.*/\1/; s/, | or /\n/gp}" <<<"$2")" "$4"
      ;;
    FILE | PATH)
      compopt -o filenames 2>/dev/null
      mapfile -t COMPREPLY < <(compgen -f -- "$4")
      [[ $3 == --module ]] || return 0
      home=$(dirname "$(realpath "$(command -v "$1")")")
      _ferry_offer "$(find "$home/modules" "$home/../lib/ferry/modules" -name '*.so' 2>/dev/null |
        sed -E 's,.*/(.*)\.so,\1,')" "$4"
      ;;
  esac
}

_ferry() {
  local ferry=${1/#\~\//$HOME/} word=$2 flag=$3 help
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _ferry_offer "$(_ferry_commands "$ferry")" "$word"
  elif [[ ${COMP_WORDS[1]} == help ]]; then
    _ferry_offer "$(_ferry_commands "$ferry" && echo settings)" "$word"
  elif help=$("$ferry" help "${COMP_WORDS[1]}" 2>/dev/null); then
    [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $flag =~ ^--[a-z-]+$ ]] && _ferry_value "$ferry" "$help" "$flag" "$word" && return
    _ferry_offer "$(sed -nE 's/^  (--[a-z-]+) .*/\1/p' <<<"$help" && echo --help)" "$word"
  fi
}

complete -F _ferry ferry
