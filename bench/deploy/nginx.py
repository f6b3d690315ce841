"""The shell script that starts nginx in front of vLLM, which every format shares.

vLLM's own key leaves some routes open, and one of them gives full completions. nginx asks for the
key on every route, and passes on only the API's.
"""

from collections.abc import Sequence

from bench.core.fleet import Routing
from bench.core.sessions import SESSION_HEADER
from bench.deploy.plan import API_KEY, DRAIN_S

IMAGE = "nginx:1.30-alpine"
API_ROUTES = (
    *("chat/completions", "completions", "models", "responses"),
    *("messages", "messages/count_tokens"),
)
"""The routes under /v1 that nginx passes on."""
NO_KEY = "Set it to the key that clients must send"
CHECK_KEY = f"""\
case "${{{API_KEY}:?{NO_KEY}}}" in *[!A-Za-z0-9._~+/=-]*)
  echo "{API_KEY} may hold only letters, digits and . _ ~ + / = -" >&2
  exit 2
esac"""
"""The key is written into nginx's configuration, where other characters have a meaning."""
NAME_SERVER = "$(awk '$1 == \"nameserver\" {print $2; exit}' /etc/resolv.conf)"
SEARCH_DOMAIN = "$(awk '$1 == \"search\" {print $2; exit}' /etc/resolv.conf)"
"""In a Kubernetes pod, this is the domain of its namespace's Services."""
MOST_WEIGHT, WEIGHT_OF_ALL = 100, 5000
"""nginx hashes to 160 points for each unit of a server's weight. With a weight of 1, a server's
share of the sessions is about 8% off, and with 100 about 1%. Each point takes memory.
"""


def start_script(
    listen: str,
    servers: Sequence[str],
    routing: Routing = "least_connections",
    by_name: bool = False,
    with_metrics: bool = False,
    count: int | None = None,
) -> str:
    """Returns a POSIX script that writes nginx's configuration, with the key, and runs nginx.

    Args:
        listen: The address and port that clients use.
        servers: The address and port of each server behind it.
        routing: With session affinity, requests with the same session header go to one server.
        by_name: The servers are host names, whose addresses change as containers come and go.
        with_metrics: Also pass on /metrics, for a caller that has the key.
        count: How many servers there are, if one name stands for several.
    """
    upstreams, target = _upstream("vllm", "least_conn", servers, by_name), "vllm"
    if routing == "session_affinity":
        session = "\\$http_" + SESSION_HEADER.lower().replace("-", "_")
        weight = max(2, min(MOST_WEIGHT, WEIGHT_OF_ALL // (count or len(servers))))
        weighted = [f"{server} weight={weight}" for server in servers]
        upstreams += f"""
  # A session stays on the server that has its history cached. Other requests go to the least busy.
{_upstream("sessions", f"hash {session} consistent", weighted, by_name)}
  map {session} \\$pool {{ "" vllm; default sessions; }}"""
        target = "\\$pool"
    routes = f"v1/({'|'.join(API_ROUTES)})" + ("|metrics" if with_metrics else "")
    return f"""\
set -eu
{CHECK_KEY}
folder=$(mktemp -d)
cat > "$folder/nginx.conf" <<END
daemon off;
pid $folder/nginx.pid;
error_log stderr;
worker_shutdown_timeout {DRAIN_S}s;
worker_rlimit_nofile 16384;
events {{ worker_connections 8192; }}
http {{
  access_log off;
  server_tokens off;
  # Requests and answers stay in memory, so these folders are never used.
  client_body_temp_path $folder/body;
  proxy_temp_path $folder/proxy;
  fastcgi_temp_path $folder/fastcgi;
  scgi_temp_path $folder/scgi;
  uwsgi_temp_path $folder/uwsgi;
  client_max_body_size 32m;
  client_body_buffer_size 33m;
{upstreams}
  server {{
    listen {listen};
    default_type application/json;
    if (\\$http_authorization != "Bearer ${API_KEY}") {{
      return 401 '{{"error": {{"message": "Send the API key as a bearer token."}}}}';
    }}
    location ~ ^/({routes})\\$ {{
      proxy_pass http://{target};
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
      proxy_connect_timeout 5s;
      proxy_read_timeout 1h;
      error_page 502 = @unavailable;
    }}
    location @unavailable {{
      return 503 '{{"error": {{"message": "No server answered. It may still be starting."}}}}';
    }}
    location / {{
      return 404 '{{"error": {{"message": "This route is not part of the API."}}}}';
    }}
  }}
}}
END
PATH="$PATH:/usr/sbin"
exec nginx -c "$folder/nginx.conf"
"""


def _upstream(name: str, method: str, servers: Sequence[str], by_name: bool) -> str:
    lines = [f"server {server} fail_timeout=2s" for server in servers]
    if by_name:
        lines = [f"resolver {NAME_SERVER} valid=2s", *(f"{line} resolve" for line in lines)]
    server_lines = "\n".join(f"    {line};" for line in lines)
    return f"""\
  upstream {name} {{
    zone {name} 1m;
    {method};
{server_lines}
    keepalive 64;
    keepalive_timeout 4s;  # vLLM closes an idle connection after 5 s
  }}"""
