# Keeps every program off the production networks.
package outgate

production := ["10.20.0.0/16", "fd00:20::/32"]

deny contains sprintf("%s is in the production network %s", [input.address.ip, network]) if {
	some network in production
	net.cidr_contains(network, input.address.ip)
}

# With --proxy-resolves there is no address to compare.
deny contains "a host whose address is unknown may be in production" if {
	input.address.class == "private"
	not input.address.ip
}
