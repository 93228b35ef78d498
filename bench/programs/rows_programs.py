"""Real programs. The library is in the one that a description names first, or in both of two joined by `and`."""
import functools
import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from bench import HERE, PORTS, PYTHON, ROWS, TIMEOUT, Row, await_listener, check, execute, lines

# Most rows on `lan` wait for the link, which makes them steadier.
ROUNDS = {"loopback": 35, "lan": 15}
PAGE = lines(64)


def add(name, about, start, *arguments, table="programs", rounds=ROUNDS, **options):
    ROWS.append(Row(name, about, lambda bench: start(bench, *arguments), table, rounds, **options))


def nginx_command(port):
    Path("page").write_bytes(PAGE)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path nginx-temp;" for kind in kinds)
    Path(f"nginx-{port}.conf").write_text(f"""
        daemon off; pid nginx-{port}.pid; error_log stderr; events {{}}
        http {{ access_log off; sendfile on; {temporary} server {{ listen {port}; root .; }} }}""")
    return ["nginx", "-e", "stderr", "-p", os.getcwd(), "-c", f"nginx-{port}.conf"]


def nginx(bench, connection):
    ports = bench.ports(nginx_command)
    Path("check.lua").write_text("""
        local page = io.open("page"):read("*a")
        function response(status, headers, body) if body ~= page then os.exit(1) end end""")

    # wrk takes no count and no time under a second. Once interrupted, it stops at the next tenth of a second.
    def run(variant, _):
        command = ["wrk", "-t1", "-c10", "-d30", "-s", "check.lua", "-H", f"Connection: {connection}",
                   f"http://{bench.host}:{ports[variant]}/page"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            time.sleep(float(os.environ.get("RUN_SECONDS", 0.1)) - 0.02)
            wrk.send_signal(signal.SIGINT)
            report = wrk.communicate(timeout=TIMEOUT)[0]
        check(wrk.returncode == 0 and "errors" not in report, f"wrk: wrong data or errors: {report}")
        rate = float(re.search(r"Requests/sec: *(\S+)", report)[1])
        check(rate > 0, "wrk got no answer")
        return rate

    return run


def curl(bench):
    port = bench.server(nginx_command).port

    def run(variant, count):
        urls = f"http://{bench.host}:{port}/page?[1-{count}]"
        with open("received", "wb") as output:
            _, seconds = execute(variant, ["curl", "-q", "-sSf", "--noproxy", "*", urls], output)
        check(Path("received").read_bytes() == PAGE * count)
        return count / seconds

    return run


def redis_command(port):
    return ["redis-server", "--port", port, "--bind", "0.0.0.0", "--protected-mode", "no", "--save", "",
            "--maxclients", 2000, "--tcp-backlog", 2000, "--logfile", "redis.log"]


def redis(bench, clients, pipeline):
    ports = bench.ports(redis_command)

    def run(variant, count):
        report, _ = execute(variant, ["redis-benchmark", "-h", bench.host, "-p", ports[variant], "-c", clients,
                                      "-P", pipeline, "-n", count, "--csv", "INCR", "counter"])
        with socket.create_connection((bench.host, ports[variant]), TIMEOUT) as server:
            server.sendall(b"GETDEL counter\r\n")
            check(count <= int(server.recv(100).split()[-1]) <= count + clients * pipeline)
        # Its own clock leaves out the pauses that it makes while it connects, 50 ms for every 64 clients.
        return float(re.search(r'"INCR counter","([^"]+)', report)[1])

    return run


def python_client(bench, work, ports):
    return bench.workers(lambda variant: [*PYTHON, HERE / "client.py", work, bench.host, ports[variant]])


def redis_writes(bench):
    return python_client(bench, "redis", dict.fromkeys(bench.variants, bench.server(redis_command).port))


def memcached(bench):
    ports = bench.ports(lambda port: ["memcached", "-u", "nobody", "-l", "0.0.0.0", "-p", port], stop=signal.SIGKILL)
    return python_client(bench, "memcached", ports)


def postgres_program(name):
    """Debian keeps the server's programs out of PATH, and wraps the others in a Perl script."""
    return max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=name)


def postgres_command(port):
    as_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
    if not os.path.exists("postgres"):
        os.mkdir("postgres")
        if as_user:
            os.chown("postgres", 65534, 65534)
        execute("plain", [*as_user, postgres_program("initdb"), "--no-sync", "-U", "bench", "postgres/empty"])
        Path("postgres/empty/pg_hba.conf").write_text("host all all all trust\n")
    execute("plain", ["cp", "-a", "postgres/empty", f"postgres/{port}"])
    return [*as_user, postgres_program("postgres"), "-D", f"postgres/{port}", "-h", "0.0.0.0", "-p", port, "-k", "",
            "-c", "log_min_messages=panic"]


def pgbench(host, port, variant, count):
    Path("check.sql").write_text(
        "\\set n random(1, 1000000)\nSELECT :n + 1 AS answer \\gset\n\\if :answer != :n + 1\nSELECT 1 / 0;\n\\endif\n")
    report, _ = execute(variant, [postgres_program("pgbench"), "-h", host, "-p", port, "-U", "bench", "-n", "-c", 4,
                                  "-t", count // 4, "-f", "check.sql", "postgres"])
    return float(re.search(r"tps = (\S+)", report)[1])


def await_postgres(host, port):
    execute("plain", ["sh", "-c", f"until {postgres_program('pg_isready')} -h {host} -p {port}; do sleep 0.05; done"])


def postgres(bench):
    ports = bench.ports(postgres_command)
    for port in ports.values():
        await_postgres(bench.host, port)
    return lambda variant, count: pgbench(bench.host, ports[variant], variant, count)


def ssh_forwards(bench, far_port):
    """The near port of an ssh -L under each variant."""
    sshd = bench.server(lambda port: [shutil.which("sshd"), "-D", "-f", "/run/nagle-lab/sshd_config", "-p", port]).port
    ports = {variant: next(PORTS) for variant in bench.variants}
    for variant, port in ports.items():
        # It runs a command, since ssh sets TCP_NODELAY when it opens a session.
        forward = f"127.0.0.1:{port}:127.0.0.1:{far_port}"
        ssh = bench.start(variant, ["ssh", "-p", sshd, "-L", forward, bench.host, "cat"])
        await_listener(ssh.pid, port)
    return ports


def postgres_through_ssh(bench):
    database = bench.server(postgres_command).port
    await_postgres(bench.host, database)
    ports = ssh_forwards(bench, database)
    return lambda variant, count: pgbench("127.0.0.1", ports[variant], "plain", count)


def git(bench):
    if not os.path.exists("repository"):
        execute("plain", ["sh", "-ec", """
            git init -q repository; cd repository; seq 100000 | split -l 500; git add .
            git -c user.name=bench -c user.email=bench@localhost commit -qm files; git gc -q"""])
    daemon = execute("plain", ["git", "--exec-path"])[0].strip() + "/git-daemon"
    ports = bench.ports(lambda port: [daemon, "--listen=0.0.0.0", f"--port={port}", "--export-all", "--base-path=.",
                                      "--log-destination=none"])

    # git checks the hash of every object that it receives.
    def run(variant, count):
        seconds, url = 0, f"git://{bench.host}:{ports[variant]}/repository"
        for _ in range(count):
            seconds += execute(variant, ["git", "clone", "-q", "--bare", url, "clone"])[1]
            shutil.rmtree("clone")
        return count / seconds

    return run


@functools.cache
def interpreter(language):
    if language == "java":
        execute("plain", ["javac", "-d", ".", HERE / "Client.java"])
    # The second tier of Java's compiler would go on taking the client's core for most of the row.
    return {"python": [*PYTHON, HERE / "client.py"], "node": ["node", HERE / "client.js"],
            "java": ["java", "-XX:TieredStopAtLevel=1", "-Xmx128m", "-cp", ".", "Client"]}[language]


def post(bench, language):
    port = bench.peer("http").port
    return bench.workers(lambda _: [*interpreter(language), "post", bench.host, port])


add("nginx-keepalive", "nginx serves a 4 KiB file to wrk's 10 connections", nginx, "keep-alive")
add("nginx-close", "the same with a connection for each request", nginx, "close")
add("redis-50", "Redis and redis-benchmark, 50 clients", redis, 50, 1, least=500)
add("redis-1000", "the same with 1,000 clients and pipelines of 16", redis, 1000, 16, least=96000, warm_up=0,
    rounds={"loopback": 11, "lan": 7})
add("redis-writes", "a Python client writes each of 16 pipelined commands on its own", redis_writes)
add("memcached", "memcached and a Python client, set and get", memcached)
add("pgbench", "PostgreSQL and pgbench, 4 clients", postgres, least=8)
add("pgbench-ssh", "ssh -L carries the same", postgres_through_ssh, least=8)
add("git", "git daemon and git clone", git)
add("curl", "curl fetches 4 KiB files over one connection", curl, least=10)
add("node-post", "Node's http.request, with a body", post, "node", warm_up=6)
add("java-post", "Java's HttpClient, with a body", post, "java", warm_up=6)
add("python-post", "Python's http.client, with a body", post, "python")
