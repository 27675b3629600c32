# Written by providerctl. Tells the copy of a hook whether its session has loaded the project's plugins.
# usage: sh session_marker.sh create|test

[ -n "${CLAUDE_PID:-}" ] && [ -n "${CLAUDE_CODE_SESSION_ID:-}" ] || exit 1
# Claude Code deletes this directory with the session. A resumed session has another process ID.
directory=${CLAUDE_CONFIG_DIR:-$HOME/.claude}/session-env/$CLAUDE_CODE_SESSION_ID
marker=$directory/providerctl-plugins-$CLAUDE_PID

if [ "$1" = create ]; then
  mkdir -p "$directory" && : >"$marker"
  exit
fi

# The hooks module sets this variable before any hook starts, unless modules are disabled.
[ "${PROVIDERCTL_PLUGIN_SESSION:-}" = "$CLAUDE_CODE_SESSION_ID" ] && exit 0

# The hook that creates the marker runs concurrently with the other SessionStart hooks.
case ${CLAUDE_ENV_FILE:-} in
*/sessionstart-hook-*) attempt_count=10 ;;
*) attempt_count=0 ;;
esac
while [ ! -e "$marker" ] && [ $((attempt_count -= 1)) -ge 0 ]; do sleep 0.05; done
[ -e "$marker" ]
