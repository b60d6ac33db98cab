# Refuses the flags that open a way round the other rules.
package outgate

deny_flags contains sprintf("--host-port %d is not allowed", [port]) if {
	some port in input.flags.host_port
	not port in {5432, 11434}
}

deny_flags contains "--learn is not allowed" if input.flags.learn

deny_flags contains sprintf("%s controls this machine", [socket]) if {
	some socket in input.flags.socket
	endswith(socket, "/docker.sock")
}
